package job

import (
	"cmp"
	"slices"
)

// With lays what over asks for on top of r. Modules, dependencies and native options add up.
func (r Request) With(over Request) Request {
	r.Name, r.Account, r.QOS = cmp.Or(over.Name, r.Name), cmp.Or(over.Account, r.Account), cmp.Or(over.QOS, r.QOS)
	if over.Queues != nil {
		r.Queues = over.Queues
	}
	if over.Nodes > 0 {
		r.Nodes, r.MaxNodes = over.Nodes, over.MaxNodes
	}
	r.Tasks, r.TasksPerNode, r.Chunks = cmp.Or(over.Tasks, r.Tasks), cmp.Or(over.TasksPerNode, r.TasksPerNode), cmp.Or(over.Chunks, r.Chunks)
	r.ThreadsPerCore, r.Exclusive = cmp.Or(over.ThreadsPerCore, r.ThreadsPerCore), r.Exclusive || over.Exclusive
	r.CPUs, r.GPUs, r.Mem, r.Scratch = cmp.Or(over.CPUs, r.CPUs), cmp.Or(over.GPUs, r.GPUs), cmp.Or(over.Mem, r.Mem), cmp.Or(over.Scratch, r.Scratch)
	r.GPUType, r.Constraint, r.Time = cmp.Or(over.GPUType, r.GPUType), cmp.Or(over.Constraint, r.Constraint), cmp.Or(over.Time, r.Time)
	if over.Array.Ranges != nil {
		r.Array = over.Array
	}
	r.Output, r.Error, r.Dir = cmp.Or(over.Output, r.Output), cmp.Or(over.Error, r.Error), cmp.Or(over.Dir, r.Dir)
	r.Mail, r.MailTo = cmp.Or(over.Mail, r.Mail), cmp.Or(over.MailTo, r.MailTo)
	r.Software, r.Continue = r.Software.With(over.Software), cmp.Or(over.Continue, r.Continue)
	r.After, r.Native = slices.Concat(r.After, over.After), slices.Concat(r.Native, over.Native)
	return r
}
