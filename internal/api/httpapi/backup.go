package httpapi

func backupRoutes() []route { return nil }
