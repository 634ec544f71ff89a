package manifest

import (
	"os"
	"slices"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/yamldoc"
)

// policies returns the entries of the manifest's policy, which may be one or a list.
func (s Spec) policies() []*yamldoc.Node {
	policy := s.front.Get("policy")
	if policy == nil || policy.Kind == yamldoc.KindList {
		return policy.List()
	}
	return []*yamldoc.Node{policy}
}

// policy returns all the grants of the manifest, or nil if it has no policy. An empty list denies everything.
func (s Spec) policy() *protocol.Policy {
	if s.front.Get("policy") == nil {
		return nil
	}
	policy := &protocol.Policy{Grants: []protocol.Grant{}}
	for _, one := range s.policies() {
		for _, grant := range slices.Concat(one.Get("grants").List(), one.Get("inline", "grants").List()) {
			policy.Grants = append(policy.Grants, protocol.Grant{Principal: grant.Get("principal").String(), Actions: grant.Get("actions").Strings()})
		}
	}
	return policy
}

// WithPolicyFiles returns the spec with the grants of its policy's files in their place, which is how a server takes it.
func (l Loaded) WithPolicyFiles() (Spec, error) {
	policies := slices.Clone(l.Spec.policies())
	isFile := func(one *yamldoc.Node) bool { return one.Get("file") != nil }
	if !slices.ContainsFunc(policies, isFile) {
		return l.Spec, nil
	}
	for i, one := range policies {
		if !isFile(one) {
			continue
		}
		grants, err := readGrants(l.Dir, one.Get("file").Text)
		if err != nil {
			return Spec{}, err
		}
		policies[i] = &yamldoc.Node{Kind: yamldoc.KindMap, Entries: []yamldoc.Entry{{Key: "grants", Value: grants}}}
	}
	front := *l.Spec.front
	front.Entries = slices.Clone(front.Entries)
	front.Entries[slices.IndexFunc(front.Entries, func(e yamldoc.Entry) bool { return e.Key == "policy" })].Value = &yamldoc.Node{Kind: yamldoc.KindList, Items: policies}
	return Spec{ID: l.Spec.ID, front: &front}, nil
}

func readGrants(dir, file string) (*yamldoc.Node, error) {
	const remedy = "give policy.file as a path from the manifest's folder"
	if !isRelative(file) || dir == "" {
		return nil, protocol.Errorf(protocol.CodeRefUnresolvable, remedy, "the policy %.200q has no place beside the manifest", file)
	}
	name := beside(dir, file)
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return nil, protocol.Errorf(protocol.CodeRefUnresolvable, remedy, "there is no file %.300q for the policy", name)
	}
	_, data, err := new(loader).read(name)
	if err != nil {
		return nil, err
	}
	r := newReport()
	var grants *yamldoc.Node
	if root := readPolicy(r, data); root != nil {
		grants = r.Check(policyFile(), root, "").Get("grants")
	}
	if len(r.Errors) == 0 {
		return grants, nil
	}
	failure := protocol.Errorf(protocol.CodeManifestInvalid, "a policy file has grants, each with a principal and actions", "the policy %s is not valid", file)
	for _, p := range yamldoc.ByLine(r.Errors) {
		failure.Problems = append(failure.Problems, yamldoc.Problem("policy.file", 0, "%s", yamldoc.Describe(file, p)))
	}
	return nil, failure
}

// readPolicy takes YAML or JSON, by itself or as front matter. The fences that it lacks are added.
func readPolicy(r *yamldoc.Report, data []byte) *yamldoc.Node {
	const fence, end = "---\n", "\n---\n"
	text, added := strings.TrimLeft(yamldoc.Decode(data), yamldoc.ByteOrderMark), 0
	if !strings.HasPrefix(strings.TrimSpace(text), "---") {
		text, added = fence+text, 1
	}
	front, firstLine, body, ok := split(r, []byte(text+end))
	for i := range r.Errors {
		r.Errors[i].Line -= added
	}
	if ok && added == 1 && body != "" {
		r.Fail("", strings.Count(front, "\n")+1, "a policy is one document; remove this line of ---, or begin the file with one if text follows")
	}
	if len(r.Errors) > 0 {
		return nil
	}
	return r.ReadYAML(front, firstLine-added)
}

// policyFile has no key that could deny something and be passed over.
func policyFile() *yamldoc.Shape {
	described := func(name string) yamldoc.Member {
		return yamldoc.Key(name, yamldoc.Text("text", ``), "Only for people.")
	}
	return yamldoc.Mapping(grantsKey().Needed(), described("schema"), described("id"), described("version"), described("name"), described("description"))
}
