package e2bapi

func (d *door) fileRoutes() []daemonRoute { return nil }
