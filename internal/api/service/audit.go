package service

// AuditParts is what the service needs for exports.
type AuditParts struct{}

func auditOps() []Op { return nil }
