package httpapi

func terminalRoutes() []route { return nil }
