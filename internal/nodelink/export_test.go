package nodelink

// SetRoom comes before Serve.
func (l *Link) SetRoom(streams int) { l.room = streams }
