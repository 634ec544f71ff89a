package main

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testimage"
	"github.com/berthworks/berth/internal/want"
)

// box boots one that lasts as long as the test.
func (c capped) box(request object) string {
	box, err := c.ask("box.boot", request)
	want.NoError(c.t, err)
	return box["id"].(string)
}

// boots makes a try of a boot with one field.
func (c capped) boots(field string, value func(n int) any) func(int) error {
	return func(n int) error {
		box, err := c.ask("box.boot", object{field: value(n)})
		if err == nil {
			_, err = c.ask("box.remove", object{"box": box["id"], "force": true, "purge": true})
		}
		return err
	}
}

// in makes a try of an operation on a box of its own.
func (c capped) in(op string, request func(n int) object) func(int) error {
	box := sync.OnceValue(func() string {
		if strings.HasPrefix(op, "env.") {
			return decode[protocol.Box](c.t, c.must("up", "--json", "--image", testimage.Write(c.t, testimage.Busybox(c.t).Layout()), "e"+rand.Text())).ID
		}
		return c.box(object{})
	})
	return c.does(op, func(n int) object {
		whole := request(n)
		whole["box"] = box()
		return whole
	})
}

func itself(n int) any { return n }

// totalling returns texts of the form K0=aaa that have n bytes together.
func totalling(n int) []string {
	const each = 64 << 10
	return listOf((n+each-1)/each, func(i int) string {
		return (fmt.Sprintf("K%d=", i) + letters(each))[:each-min(each-4, max(0, (i+1)*each-n))]
	})
}

func pathOf(n int) string { return strings.Repeat("/.", (n-4)/2) + strings.Repeat("/", n%2) + "/tmp" }

func (c capped) bootLimits() []limit {
	for _, name := range numbered(65, "S%d") {
		want.NoError(c.t, c.does("secret.set", func(int) object { return object{"name": name, "value": "a"} })(0))
	}
	shape := func(field string, scale float64) func(int) error {
		return c.in("box.shape", func(n int) object { return object{field: float64(n) * scale, "nextRestart": true} })
	}
	return []limit{
		most("a box's name", 63, c.boots("name", func(n int) any { return letters(n) })),
		most("labels", 32, c.boots("labels", func(n int) any { return keyed(n, "a") })),
		most("a label's key", 63, c.boots("labels", func(n int) any { return object{letters(n): "a"} })),
		most("a label's value", 256, c.boots("labels", func(n int) any { return keyed(1, letters(n)) })),
		most("entries of metadata", 128, c.boots("metadata", func(n int) any { return keyed(n, "a") })),
		most("metadata", 8<<10, c.boots("metadata", func(n int) any { return object{"a": strings.Repeat("\x01", n-1)} })),
		most("a holder's name", 128, c.boots("holder", func(n int) any { return letters(n) })),
		most("the longest lifetime", 365*dayMs, c.boots("ttlMs", itself)),
		least("the shortest lifetime", 1000, func(n int) error {
			if _, err := c.ask("box.boot", object{"ttlMs": n}); protocol.CodeOf(err) != protocol.CodeBoxExpired {
				return err
			}
			return nil // on a busy machine it can end before it is ready
		}),
		most("a box's time-out", 365*dayMs, c.boots("timeoutMs", itself)),
		most("the longest lease", 30*dayMs, c.in("box.attach", func(n int) object { return object{"holder": "a", "leaseMs": n} })),
		least("the shortest lease", 1000, c.in("box.attach", func(n int) object { return object{"holder": "a", "leaseMs": n} })),
		least("the least memory", 16, c.boots("memoryMb", itself)),
		most("the most memory", 16<<20, shape("memoryMb", 1)),
		least("the fewest processors, in hundredths", 10, shape("cpus", 0.01)),
		most("the most processors", 1024, shape("cpus", 1)),
		most("mounts", 64, c.boots("mounts", func(n int) any {
			return listOf(n, func(i int) object { return object{"at": fmt.Sprint("/m", i), "linkTo": "/tmp"} })
		})),
		most("fallback providers", 8, c.boots("fallbacks", func(n int) any { return slices.Repeat([]string{"local"}, n) })),
		most("a box's variables", 8192, c.boots("env", func(n int) any { return numbered(n, "K%d=") })),
		most("a box's secrets", 64, c.boots("secrets", func(n int) any { return numbered(n, "S%d") })),
		most("a box's network rules", 256, c.boots("allow", func(n int) any {
			return numbered(n, "h%03d."+strings.Repeat(letters(60)+".", 3)+"test")
		})),
		most("hosts with headers", 16, c.boots("headers", func(n int) any {
			hosts := object{}
			for _, host := range numbered(n, "h%d.test") {
				hosts[host] = keyed(1, "a")
			}
			return hosts
		})),
		most("a host's headers", 16, c.boots("headers", func(n int) any { return object{"a.test": keyed(n, "a")} })),
		most("a policy's grants", 64, c.boots("policy", func(n int) any {
			return object{"grants": listOf(n, func(i int) object {
				return object{"principal": []string{"admin", fmt.Sprint("p", i)}[min(i, 1)], "actions": []string{"exec"}}
			})}
		})),
	}
}

func (c capped) commandLimits() []limit {
	box := c.box(object{})
	// Such a command must also run, which the kernel could still refuse.
	runs := func(field string, value func(n int) any) func(int) error {
		return func(n int) error {
			request := object{"box": box, "args": []string{"true"}}
			request[field] = value(n)
			ran, err := c.ask("exec.run", request)
			if err == nil && ran["exitCode"] != 0.0 {
				return fmt.Errorf("it did not run: %v", ran["error"])
			}
			return err
		}
	}
	propose := func(text func(n int) string) func(int) error {
		return c.in("env.propose", func(n int) object { return object{"name": "a", "text": text(n)} })
	}
	return []limit{
		most("arguments", 8192, runs("args", func(n int) any { return slices.Repeat([]string{"true"}, n) })),
		most("an argument", 128<<10-1, runs("args", func(n int) any { return []string{"true", letters(n)} })),
		most("all arguments", 512<<10, runs("args", func(n int) any { return append([]string{"true"}, totalling(n-4)...) })),
		most("variables", 8192, runs("env", func(n int) any { return numbered(n, "K%d=") })),
		most("a variable", 128<<10-1, runs("env", func(n int) any { return []string{"K=" + letters(n-2)} })),
		most("all variables", 512<<10, runs("env", func(n int) any { return append(totalling(n-100), "L="+letters(98)) })),
		most("input in a request", 1<<20, runs("input", func(n int) any { return make([]byte, n) })),
		most("a command's time-out", 365*dayMs, runs("timeoutMs", itself)),
		most("a command's folder", 4095, runs("cwd", func(n int) any { return pathOf(n) })),
		most("a path", 4095, c.in("file.stat", func(n int) object { return object{"path": pathOf(n)} })),
		most("a listing's depth", 64, c.in("file.list", func(n int) object { return object{"path": ".", "depth": n} })),
		most("a listing's page", 10_000, c.in("file.list", func(n int) object { return object{"path": ".", "limit": n} })),
		most("a block", 16<<10, propose(func(n int) string { return "RUN " + letters(n-4) })),
		most("a block's instructions", 32, propose(func(n int) string { return strings.Repeat("RUN a\n", n) })),
	}
}

func (c capped) countLimits() []limit {
	return []limit{
		count("attachments", 64, c.in("box.attach", func(n int) object { return object{"holder": fmt.Sprint("h", n)} })),
		count("a box's ports", 64, c.in("port.expose", func(n int) object { return object{"port": 3000 + n} })),
		count("a port's tokens", 256, c.in("port.expose", func(int) object { return object{"port": 3000} })),
		count("a box's MCP tokens", 64, c.in("mcp.issue", func(int) object { return object{} })),
		count("rules that are added", 256, c.in("egress.allow", func(n int) object { return object{"hosts": []string{fmt.Sprint("h", n, ".test")}} })),
		count("proposals", 32, c.in("env.propose", func(n int) object { return object{"name": fmt.Sprint("b", n), "text": "RUN a"} })),
		count("an actor's secrets", 256, c.as("keeps").does("secret.set", func(n int) object { return object{"name": fmt.Sprint("S", n), "value": "a"} })),
		count("a box's commands", 256, c.in("terminal.open", func(int) object {
			return object{"new": true, "args": []string{"sleep", "3600"}, "cols": 80, "rows": 24}
		})),
	}
}
