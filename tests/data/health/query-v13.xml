<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v13.dtd">
<nvidia_smi_log>
	<driver_version>580.95.05</driver_version>
	<attached_gpus>1</attached_gpus>
	<gpu id="00000000:17:00.0">
		<product_name>NVIDIA H200</product_name>
		<serial>1650000000017</serial>
		<minor_number>0</minor_number>
		<gpu_recovery_action>None</gpu_recovery_action>
		<pci>
			<pci_gpu_link_info>
				<pcie_gen>
					<max_link_gen>5</max_link_gen>
					<current_link_gen>5</current_link_gen>
				</pcie_gen>
				<link_widths>
					<max_link_width>16x</max_link_width>
					<current_link_width>16x</current_link_width>
				</link_widths>
			</pci_gpu_link_info>
		</pci>
		<clocks_event_reasons>
			<clocks_event_reason_gpu_idle>Not Active</clocks_event_reason_gpu_idle>
			<clocks_event_reason_sw_power_cap>Active</clocks_event_reason_sw_power_cap>
			<clocks_event_reason_hw_power_brake_slowdown>Not Active</clocks_event_reason_hw_power_brake_slowdown>
		</clocks_event_reasons>
		<fb_memory_usage>
			<total>143771 MiB</total>
			<used>70100 MiB</used>
		</fb_memory_usage>
		<bar1_memory_usage>
			<total>262144 MiB</total>
		</bar1_memory_usage>
		<utilization>
			<gpu_util>97 %</gpu_util>
		</utilization>
		<ecc_errors>
			<volatile>
				<sram_uncorrectable_secded>0</sram_uncorrectable_secded>
				<dram_correctable>212</dram_correctable>
				<dram_uncorrectable>0</dram_uncorrectable>
			</volatile>
			<aggregate>
				<dram_uncorrectable>3</dram_uncorrectable>
				<sram_threshold_exceeded>No</sram_threshold_exceeded>
			</aggregate>
		</ecc_errors>
		<remapped_rows>
			<remapped_row_unc>3</remapped_row_unc>
			<remapped_row_pending>No</remapped_row_pending>
			<remapped_row_failure>No</remapped_row_failure>
		</remapped_rows>
		<temperature>
			<gpu_temp>66 C</gpu_temp>
		</temperature>
		<fabric>
			<state>Completed</state>
			<status>Success</status>
			<health>
				<route_unhealthy>False</route_unhealthy>
			</health>
		</fabric>
	</gpu>
</nvidia_smi_log>
