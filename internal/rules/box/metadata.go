package box

const maxMetadata, maxMetadataBytes = 128, 8 << 10

func checkMetadata(metadata map[string]string) error {
	size := 0
	for key, value := range metadata {
		size += len(key) + len(value)
	}
	if len(metadata) > maxMetadata || size > maxMetadataBytes {
		return tooLarge("the metadata", "keep long text in a file", "may have %d entries and %d KiB", maxMetadata, maxMetadataBytes>>10)
	}
	return nil
}
