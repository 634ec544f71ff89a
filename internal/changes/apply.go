package changes

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/berthworks/berth/events/protocol"
)

// Request says in what forms work is to come back. Without Branch or Patch, a repository gets the branch berth/BOX,
// and any other folder the patch berth-BOX.patch in the working folder, unless Checkout is set.
type Request struct {
	Branch   string
	Patch    string
	Checkout bool
	// Follow brings only the commit of the box's HEAD, and moves a Branch that exists if that is at Replaces.
	Follow   bool
	Replaces string
}

// Applied says where work went.
type Applied struct {
	Branch string `json:"branch,omitempty"`
	Commit string `json:"commit,omitempty"`
	// OtherBranches hold the commits that Branch does not.
	OtherBranches []Branch `json:"otherBranches,omitempty"`
	Patch         string   `json:"patch,omitempty"`
	CheckedOut    bool     `json:"checkedOut"`
	// Complete is false if some work exists only in the box. The notes say which.
	Complete bool `json:"complete"`
}

// applying is one call of Apply.
type applying struct {
	*Work
	Request
	Applied
	missing []Branch
}

func (a *applying) note(format string, args ...any) {
	a.Notes = append(a.Notes, fmt.Sprintf(format, args...))
}

// Apply brings the work back in all the forms asked for, or in none. It adds to Notes, and is called once.
func (w *Work) Apply(r Request) (Applied, error) {
	a := &applying{Work: w, Request: r, Applied: Applied{Complete: !w.partial}}
	if err := a.apply(); err != nil {
		return Applied{}, coded(err)
	}
	return a.Applied, nil
}

func (a *applying) apply() (err error) {
	switch {
	case a.dir == "" && (a.Request.Patch == "" || a.Request.Branch != "" || a.Checkout):
		return protocol.Errorf(protocol.CodeInvalidRequest, "name one with --dir, or write a patch with --patch", "box %s was not copied from a folder on this machine", a.box)
	case a.target != nil && a.target.prefix != a.prefix():
		return protocol.Errorf(protocol.CodeInvalidRequest, "give --dir the top of the repository", "box %s holds a whole repository, and %s is only a part of one", a.box, a.dir)
	case len(a.Files) == 0 && len(a.Commits) == 0:
		return a.history.err
	}
	branch, patch := a.forms()
	var steps []step
	if a.Checkout {
		if steps, err = a.planCheckout(); err != nil {
			return err
		}
	}
	if branch != "" {
		if err := a.planBranches(branch); err != nil {
			return err
		}
	} else if len(a.Commits) > 0 {
		a.Complete = false
		a.note("only a branch in a repository can hold the commits made in the box, so just the files came back")
	}

	// The branches come last, as the one change that is not taken back.
	if patch != "" && len(a.Files) > 0 {
		var created bool
		if a.Applied.Patch, err = filepath.Abs(patch); err == nil {
			created, err = a.writePatch(a.Applied.Patch)
		}
		defer func() {
			if err != nil && created {
				err = errors.Join(err, os.Remove(a.Applied.Patch))
			}
		}()
		if err != nil {
			return err
		}
	}
	if a.CheckedOut = a.Checkout; len(steps) > 0 {
		return a.checkOut(steps, a.createBranches)
	}
	return a.createBranches()
}

func (a *applying) forms() (branch, patch string) {
	branch, patch = a.Request.Branch, a.Request.Patch
	if a.target != nil && patch == "" {
		return cmp.Or(branch, "berth/"+a.box), ""
	} else if a.target != nil {
		return branch, patch
	}
	if branch != "" {
		a.note("%s is in no git repository, so no branch was made", a.dir)
	}
	if !a.Checkout {
		patch = cmp.Or(patch, "berth-"+plain(a.box)+".patch")
	}
	return "", patch
}

// writePatch replaces nothing, and is content with a file that holds the same patch.
func (a *applying) writePatch(name string) (created bool, err error) {
	out, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err == nil {
		return true, errors.Join(a.Work.Patch(out), out.Close())
	} else if !errors.Is(err, fs.ErrExist) {
		return false, err
	}
	wanted, found := sha256.New(), sha256.New()
	if err := a.Work.Patch(wanted); err != nil {
		return false, err
	}
	if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() {
		existing, err := os.Open(name)
		if err != nil {
			return false, err
		}
		defer existing.Close()
		if _, err := io.Copy(found, existing); err != nil || slices.Equal(wanted.Sum(nil), found.Sum(nil)) {
			return false, err
		}
	}
	return false, protocol.Errorf(protocol.CodeApplyConflict, "delete it, or give --patch another name; nothing was changed", "%s exists, and holds something else", name)
}
