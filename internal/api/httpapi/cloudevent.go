package httpapi

func cloudEventRoutes() []route { return nil }
