package proc

import (
	"fmt"
	"math/bits"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A mask has a bit for each CPU. unix.CPUSet stops at 1024, and Linux goes to 8192.
type mask [8192 / bits.UintSize]uint

func maskOf(cpus []int) *mask {
	var m mask
	for _, cpu := range cpus {
		m[cpu/bits.UintSize] |= 1 << (cpu % bits.UintSize)
	}
	return &m
}

// call gets or sets the calling thread's affinity.
func (m *mask) call(trap uintptr) error {
	if _, _, errno := unix.RawSyscall(trap, 0, unsafe.Sizeof(*m), uintptr(unsafe.Pointer(m))); errno != 0 {
		return errno
	}
	return nil
}

// Affinity returns the CPUs that this process may run on.
func Affinity() ([]int, error) {
	var m mask
	if err := m.call(unix.SYS_SCHED_GETAFFINITY); err != nil {
		return nil, fmt.Errorf("cannot read the CPU affinity: %w", err)
	}
	var cpus []int
	for i, word := range m {
		for ; word != 0; word &= word - 1 {
			cpus = append(cpus, i*bits.UintSize+bits.TrailingZeros(word))
		}
	}
	return cpus, nil
}
