package engine

const QueueLimit = queueLimit

func (e *Engine) Waiting() int { return len(e.queue) }
