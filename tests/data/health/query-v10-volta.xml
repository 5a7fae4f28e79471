<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v10.dtd">
<nvidia_smi_log>
	<attached_gpus>1</attached_gpus>
	<gpu id="00000000:17:00.0">
		<product_name>Tesla V100-SXM2-16GB</product_name>
		<minor_number>0</minor_number>
		<clocks_throttle_reasons>
			<clocks_throttle_reason_gpu_idle>Active</clocks_throttle_reason_gpu_idle>
			<clocks_throttle_reason_hw_thermal_slowdown>Not Active</clocks_throttle_reason_hw_thermal_slowdown>
		</clocks_throttle_reasons>
		<ecc_errors>
			<volatile>
				<single_bit>
					<total>14</total>
				</single_bit>
				<double_bit>
					<total>0</total>
				</double_bit>
			</volatile>
			<aggregate>
				<double_bit>
					<total>2</total>
				</double_bit>
			</aggregate>
		</ecc_errors>
		<retired_pages>
			<pending_retirement>No</pending_retirement>
		</retired_pages>
	</gpu>
</nvidia_smi_log>
