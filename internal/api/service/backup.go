package service

// BackupParts is what the service needs for backups.
type BackupParts struct{}

func backupOps() []Op { return nil }
