package service

func draftOps() []Op { return nil }
