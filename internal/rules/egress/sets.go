package egress

import (
	"strings"

	"github.com/berthworks/berth/events/protocol"
)

const setPrefix = "set:"

var sets = [...]struct{ name, hosts string }{
	{"set:alpine", "dl-cdn.alpinelinux.org"},
	{"set:bitbucket", "bitbucket.org api.bitbucket.org"},
	{"set:cargo", "crates.io index.crates.io static.crates.io static.rust-lang.org"},
	{"set:conda", "conda.anaconda.org repo.anaconda.com"},
	{"set:debian", "deb.debian.org security.debian.org"},
	{"set:github", "github.com api.github.com codeload.github.com ssh.github.com *.githubusercontent.com"},
	{"set:gitlab", "gitlab.com altssh.gitlab.com"},
	{"set:go", "proxy.golang.org sum.golang.org"},
	{"set:maven", "repo.maven.apache.org repo1.maven.org plugins.gradle.org plugins-artifacts.gradle.org"},
	{"set:npm", "registry.npmjs.org registry.yarnpkg.com"},
	{"set:nuget", "api.nuget.org globalcdn.nuget.org"},
	{"set:pypi", "pypi.org files.pythonhosted.org"},
	{"set:rubygems", "rubygems.org index.rubygems.org"},
	{"set:ubuntu", "archive.ubuntu.com *.archive.ubuntu.com security.ubuntu.com ports.ubuntu.com"},
}

func membersOf(name string) []string {
	for _, set := range sets {
		if set.name == name {
			return strings.Fields(set.hosts)
		}
	}
	return nil
}

// Sets lists the named sets of hosts.
func Sets() (all protocol.EgressSets) {
	for _, set := range sets {
		all.Sets = append(all.Sets, protocol.EgressSet{Name: set.name, Hosts: membersOf(set.name)})
	}
	return all
}
