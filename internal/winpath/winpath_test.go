package winpath

import (
	"testing"

	"github.com/berthworks/berth/internal/vectors"
	"github.com/berthworks/berth/internal/want"
)

func TestVectorsGuestPaths(t *testing.T) {
	type input struct {
		Op, Path, Host, Fallback string
		Paths                    []string
	}
	type answer struct {
		Valid, Note   bool
		Folder, Guest string
		Drives        []Drive
	}
	vectors.Run(t, "guest-paths", func(t *testing.T, in input, wanted answer) {
		var got answer
		switch in.Op {
		case "valid":
			got.Valid = Check(in.Path) == nil
		case "sandboxFolder":
			got.Folder = SandboxFolder(in.Path)
		case "substDrives":
			got.Drives = Drives(in.Paths)
		case "mirrorPlan":
			guest, note := Mirror(in.Host, in.Fallback)
			got.Guest, got.Note = guest, note != ""
		default:
			t.Fatalf("no such op: %q", in.Op)
		}
		want.Equal(t, got, wanted)
	})
}

func TestVectorsPathTranslation(t *testing.T) {
	type input struct{ Op, Path, Text, From, To string }
	type answer struct {
		Name, Text string
		Aliases    []string
	}
	vectors.Run(t, "path-translation", func(t *testing.T, in input, wanted answer) {
		var got answer
		switch in.Op {
		case "projectFolderName":
			got.Name = ProjectFolderName(in.Path)
		case "aliases":
			got.Aliases = Aliases(in.Path)
		case "translate":
			got.Text = string(NewTranslation([]string{in.From}, in.To).Text([]byte(in.Text)))
		default:
			t.Fatalf("no such op: %q", in.Op)
		}
		want.Equal(t, got, wanted)
	})
}

func TestDevicesAndShortNamesAreRefused(t *testing.T) {
	for _, name := range []string{"NUL", "con", "aux.txt", "nul .tar.gz", "COM1", "lpt²", "CONOUT$", "PROGRA~1", "a~12.txt", "..", "a."} {
		if Check(`D:\x\`+name+`\y`) == nil {
			t.Errorf("%q is taken", name)
		}
	}
	for _, name := range []string{"console", "COM", "COM10", "null", "a~b", "notes~", "a-long-name~1"} {
		want.NoError(t, Check(`D:\x\`+name))
	}
}

func TestPathsOfTheAPIInAGuest(t *testing.T) {
	for path, wanted := range map[string]string{
		"": `E:\site`, "a/b": `E:\site\a\b`, "/workspace": `E:\site`, "/workspace/a": `E:\site\a`, "/workspaces": `C:\workspaces`,
		"/": `C:\`, "/tmp/x": `C:\tmp\x`, "/D:/x": `D:\x`, "/D:": `D:\`, `D:\x`: `D:\x`, "D:/x": `D:\x`, "//nas/x": `\\nas\x`,
	} {
		want.Equal(t, InGuest(path, `E:\site`), wanted)
	}
}

func TestOnlyWholePathsAreTranslated(t *testing.T) {
	for _, c := range []struct{ from, to, text, wanted string }{
		{`E:\site`, `C:\new`, `THE:\site "a\nE:\\site\\b"`, `THE:\site "a\nC:\\new\\b"`},
		{"/srv/site", `C:\new`, `"/srv/site/a" /mnt/srv/site ./srv/site /SRV/site`, `"C:/new/a" /mnt/srv/site ./srv/site /SRV/site`},
		{`E:\site`, `E:\fresh`, `C:\Mirror\E\site\a E:\site\a`, `E:\fresh\a E:\fresh\a`},
		{`E:\site`, `E:\site`, `C:\Mirror\E\site\a e:\SITE`, `E:\site\a e:\SITE`},
	} {
		want.Equal(t, string(NewTranslation(Aliases(c.from), c.to).Text([]byte(c.text))), c.wanted)
	}
}
