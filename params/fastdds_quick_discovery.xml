<?xml version="1.0" encoding="UTF-8"?>
<!-- A node's first announcements can be missed, and by Fast DDS's default the next one comes 3 s later. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <participant profile_name="quick_discovery" is_default_profile="true">
    <rtps>
      <builtin>
        <discovery_config>
          <initialAnnouncements>
            <count>30</count>
            <period><sec>0</sec><nanosec>100000000</nanosec></period>
          </initialAnnouncements>
        </discovery_config>
      </builtin>
      <!-- Over UDP, as from a host into a container, the default 208 KB loses half of the best-effort point clouds.
           The kernel grants no more than net.core.rmem_max. -->
      <listenSocketBufferSize>16777216</listenSocketBufferSize>
    </rtps>
  </participant>
</profiles>
