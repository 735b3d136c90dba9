package pbs

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"berth/internal/dialect"
	"berth/internal/job"
	"berth/internal/site"
)

// ParseVersion reads the output of qstat --version. It returns "" if it cannot, as for Torque.
func ParseVersion(out string) string {
	_, version, _ := strings.Cut(out, "pbs_version = ")
	return append(strings.Fields(version), "")[0]
}

// ParseCluster makes a profile of the JSON of qstat -Bf, qstat -Qf and pbsnodes -a.
func ParseCluster(server, queues, nodes string) (*site.Profile, error) {
	var answers [3]object
	for i, out := range []string{server, queues, nodes} {
		var err error
		if answers[i], err = decode(out); err != nil {
			return nil, err
		}
	}
	p := &site.Profile{Name: answers[0].text("pbs_server"), Scheduler: name, Version: answers[0].text("pbs_version")}
	settings, hosts := answers[0].at("Server").at(p.Name), parseHosts(answers[2].at("nodes"))
	for _, name := range slices.Sorted(maps.Keys(answers[1].at("Queue"))) {
		q := parseQueue(name, answers[1].at("Queue").at(name), settings)
		var count int64
		for _, h := range hosts {
			if h.queue == "" || h.queue == name || answers[1].at("Queue").at(name).text("queue_type") == "Route" {
				p.AddNode(&q, h.Node)
				count++
			}
		}
		q.MaxNodes = min(cmp.Or(q.MaxNodes, count), count)
		p.Queues = append(p.Queues, q)
	}
	if p.Queues == nil {
		return nil, errors.New("qstat lists no queues")
	}
	return p, nil
}

func parseQueue(name string, o, server object) site.Queue {
	value := func(table, key string) string { return cmp.Or(o.at(table).text(key), server.at(table).text(key)) }
	count := func(table, key string) int64 { n, _ := dialect.Number(value(table, key)); return int64(n) }
	limit := func(table string) site.Duration {
		d, _ := dialect.Clock(value(table, "walltime"), time.Second, 3)
		return site.Duration(d)
	}
	return site.Queue{
		Name: name, Default: name == server.text("default_queue"),
		ByName:   o.text("enabled") != "True" || o.text("from_route_only") == "True" || o.text("acl_user_enable") == "True" || o.text("acl_group_enable") == "True",
		MinNodes: count("resources_min", "nodect"), MaxNodes: count("resources_max", "nodect"), MaxCPUs: count("resources_max", "ncpus"), MaxGPUs: count("resources_max", "ngpus"),
		MinTime: limit("resources_min"), MaxTime: limit("resources_max"), DefaultTime: limit("resources_default"),
	}
}

type host struct {
	site.Node
	queue string // that it is kept for, or ""
}

// parseHosts adds up the vnodes of each host.
func parseHosts(vnodes object) []host {
	byName := map[string]host{}
	for name := range vnodes {
		has := vnodes.at(name).at("resources_available")
		name, queue := cmp.Or(has.text("host"), name), vnodes.at(name).text("queue")
		h := byName[name]
		cpus, _ := dialect.Number(has.text("ncpus"))
		gpus, _ := dialect.Number(has.text("ngpus"))
		h.CPUs, h.GPUCount, h.Memory, h.queue = h.CPUs+cpus, h.GPUCount+gpus, h.Memory+site.Size(parseSize(has.text("mem"))), cmp.Or(h.queue, queue)
		byName[name] = h
	}
	hosts := slices.Collect(maps.Values(byName))
	for i := range hosts {
		hosts[i].Memory -= hosts[i].Memory % site.Size(job.MiB)
	}
	hosts = slices.DeleteFunc(hosts, func(h host) bool { return h.CPUs == 0 })
	slices.SortFunc(hosts, func(a, b host) int {
		return cmp.Or(cmp.Compare(a.Memory, b.Memory), a.CPUs-b.CPUs, a.GPUCount-b.GPUCount, strings.Compare(a.queue, b.queue))
	})
	return hosts
}
