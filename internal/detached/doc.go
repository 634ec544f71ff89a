// Package detached starts processes that do not depend on this one.
package detached
