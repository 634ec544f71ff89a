package httpapi

func auditRoutes() []route { return nil }
