package manifest

// Schema returns the JSON Schema of a SANDBOX.md's front matter.
func Schema() map[string]any {
	schema := Grammar().Schema()
	schema["$schema"] = "https://json-schema.org/draft/2020-12/schema"
	schema["title"] = "SANDBOX.md front matter"
	schema["description"] = "A box, in the AIP-36 format. `berth spec check` also refuses credentials in config, two mounts at one path, " +
		"an idle time past 100 years, and older lifecycle keys that disagree with the newer ones."
	return schema
}
