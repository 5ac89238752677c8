package monitor

import (
	"errors"

	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/kernel"
)

// DeleteOrphans reads the kernel afresh, deletes each of a VIP's addresses that is orphaned, and counts them.
func DeleteOrphans(v vip.VIP) (deleted int, err error) {
	h, err := kernel.Read(true)
	for _, ip := range v.Addresses {
		for _, addr := range h.Addresses[ip] {
			if judge(h, v, addr) != vip.Orphaned {
				continue
			}
			if failed := kernel.Delete(addr); failed != nil {
				err = errors.Join(err, failed)
			} else {
				deleted++
			}
		}
	}
	return deleted, err
}
