package manifest

import (
	"os"
	"slices"
	"strings"

	"github.com/berthworks/berth/events/protocol"
)

// policies returns the entries of the manifest's policy, which may be one or a list.
func (s Spec) policies() []*node {
	policy := s.front.get("policy")
	if policy == nil || policy.kind == kindList {
		return policy.list()
	}
	return []*node{policy}
}

// policy returns all the grants of the manifest, or nil if it has no policy. An empty list denies everything.
func (s Spec) policy() *protocol.Policy {
	if s.front.get("policy") == nil {
		return nil
	}
	policy := &protocol.Policy{Grants: []protocol.Grant{}}
	for _, one := range s.policies() {
		for _, grant := range slices.Concat(one.get("grants").list(), one.get("inline", "grants").list()) {
			policy.Grants = append(policy.Grants, protocol.Grant{Principal: grant.get("principal").string(), Actions: grant.get("actions").strings()})
		}
	}
	return policy
}

// WithPolicyFiles returns the spec with the grants of its policy's files in their place, which is how a server takes it.
func (l Loaded) WithPolicyFiles() (Spec, error) {
	policies := slices.Clone(l.Spec.policies())
	isFile := func(one *node) bool { return one.get("file") != nil }
	if !slices.ContainsFunc(policies, isFile) {
		return l.Spec, nil
	}
	for i, one := range policies {
		if !isFile(one) {
			continue
		}
		grants, err := readGrants(l.Dir, one.get("file").text)
		if err != nil {
			return Spec{}, err
		}
		policies[i] = &node{kind: kindMap, entries: []entry{{key: "grants", value: grants}}}
	}
	front := *l.Spec.front
	front.entries = slices.Clone(front.entries)
	front.entries[slices.IndexFunc(front.entries, func(e entry) bool { return e.key == "policy" })].value = &node{kind: kindList, items: policies}
	return Spec{ID: l.Spec.ID, front: &front}, nil
}

func readGrants(dir, file string) (*node, error) {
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
	var r report
	var grants *node
	if root := r.readPolicy(data); root != nil {
		grants = r.check(policyFile(), root, "").get("grants")
	}
	if len(r.errors) == 0 {
		return grants, nil
	}
	failure := protocol.Errorf(protocol.CodeManifestInvalid, "a policy file has grants, each with a principal and actions", "the policy %s is not valid", file)
	for _, p := range byLine(r.errors) {
		failure.Problems = append(failure.Problems, problem("policy.file", 0, "%s", Describe(file, p)))
	}
	return nil, failure
}

// readPolicy takes YAML or JSON, by itself or as front matter. The fences that it lacks are added.
func (r *report) readPolicy(data []byte) *node {
	const fence, end = "---\n", "\n---\n"
	text, added := strings.TrimLeft(decode(data), byteOrderMark), 0
	if !strings.HasPrefix(strings.TrimSpace(text), "---") {
		text, added = fence+text, 1
	}
	front, firstLine, body, ok := r.split([]byte(text + end))
	for i := range r.errors {
		r.errors[i].Line -= added
	}
	if ok && added == 1 && body != "" {
		r.fail("", strings.Count(front, "\n")+1, "a policy is one document; remove this line of ---, or begin the file with one if text follows")
	}
	if len(r.errors) > 0 {
		return nil
	}
	return r.readYAML(front, firstLine-added)
}

// policyFile has no key that could deny something and be passed over.
func policyFile() *shape {
	described := func(name string) member { return key(name, text("text", ``), "Only for people.") }
	return mapping(grantsKey().needed(), described("schema"), described("id"), described("version"), described("name"), described("description"))
}
