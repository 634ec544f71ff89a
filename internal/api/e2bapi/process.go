package e2bapi

func (d *door) processRoutes() []daemonRoute { return nil }
