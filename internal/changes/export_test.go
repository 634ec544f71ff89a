package changes

// The limits on git's objects, which are too large to reach in a test.
var MaxPackBytes, MaxObjectBytes = &maxPackBytes, &maxObjectBytes
