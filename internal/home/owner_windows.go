package home

func (Dir) checkOwner() error { return nil }
