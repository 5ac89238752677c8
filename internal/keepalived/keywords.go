package keepalived

import "strings"

// The keywords that say nothing about VIPs. The parser must still know which of
// them open a block, because the "}" of an unknown one closes the block around it.
var (
	// Other processes read these blocks, and VRRP's skips them whole.
	foreignBlocks = wordSet(`global_defs SSL virtual_server virtual_server_group`)

	topLists = wordSet(`static_ipaddress static_routes static_rules linkbeat_interfaces
		interface_up_down_delays garp_group track_group`)

	topSettings = wordSet(`child_wait_time instance linkbeat_use_polling namespace_with_ipsets
		net_namespace_ipvs use_pid_dir`)

	instanceSettings = wordSet(`advert_int check_unicast_src debug
		down_timer_adverts garp_extra_if garp_lower_prio_delay garp_lower_prio_repeat
		garp_master_delay garp_master_refresh garp_master_refresh_repeat garp_master_repeat
		higher_prio_send_advert kernel_rx_buf_size linkbeat_use_polling lower_prio_no_advert
		lvs_sync_daemon_interface no_virtual_ipaddress nopreempt notify notify_backup
		notify_deleted notify_fault notify_master notify_master_rx_lower_pri
		notify_priority_changes notify_stop old_unicast_checksum preempt preempt_delay
		promote_secondaries skip_check_adv_addr smtp_alert strict_mode track_src_ip
		unicast_fault_no_peer unicast_ttl use_vmac use_vmac_addr version virtual_router_id
		vmac_garp_intvl vmac_xmit_base vrf
		owner_ignore_adverts thread_timer_expired timer_expired_backup v3_checksum_as_v2`)

	groupSettings = wordSet(`notify notify_backup notify_fault notify_master
		notify_priority_changes notify_stop smtp_alert`)

	scriptSettings = wordSet(`fall init_fail interval rise timeout user`)
)

// vipKeywords are those whose loss, when out of place, is a loss of VIPs.
var vipKeywords = wordSet(`vrrp_instance virtual_ipaddress virtual_ipaddress_excluded`)

func wordSet(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}
