package httpapi

func monitorRoutes() []route { return nil }
