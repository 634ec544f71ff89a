package winpath

import (
	"bytes"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/want"
)

// FuzzPaths wants a folder that a guest may be shown to lie in none that the guest keeps, and to be found again.
func FuzzPaths(f *testing.F) {
	for _, seed := range []string{`c:\site\`, `E:\a b\é`, `C:\windows\a`, `C:\a\..\Users`, `C:\PROGRA~1`, `D:\com¹.txt`, `\\host\a`, `C:\Wındows`} {
		f.Add(seed, `see "E:\\a b\\é\\x" and e:/A B/é, C:\site2`)
	}
	f.Fuzz(func(t *testing.T, host, text string) {
		if Check(host) != nil {
			return
		}
		guest, _ := Mirror(host, "")
		want.NoError(t, Check(guest))
		for _, kept := range reserved {
			want.Equal(t, Within(guest, `C:\`+kept), false)
		}
		want.Equal(t, InGuest("/"+strings.ReplaceAll(guest, `\`, "/"), Workspaces), guest)
		there := NewTranslation([]string{guest}, "/workspace")
		want.Equal(t, string(there.Text([]byte(guest+"\n"))), "/workspace\n")
		if translated := there.Text([]byte(text)); !bytes.Contains(translated, []byte("/workspace")) {
			want.Equal(t, string(translated), text)
		}
	})
}
