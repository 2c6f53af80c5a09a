<?xml version='1.0' encoding='utf-8'?>
<topology version="2.0">
 <object type="Machine" os_index="0" cpuset="0x00000003" nodeset="0x00000001" complete_cpuset="0x00000003" complete_nodeset="0x00000001" gp_index="1">
  <object type="Package" os_index="0" cpuset="0x00000003" nodeset="0x00000001" complete_cpuset="0x00000003" complete_nodeset="0x00000001" gp_index="2">
   <object type="L3Cache" cache_size="33554432" depth="3" cache_type="0" cpuset="0x00000003" nodeset="0x00000001" complete_cpuset="0x00000003" complete_nodeset="0x00000001" gp_index="3">
    <object type="NUMANode" os_index="0" local_memory="274877906944" cpuset="0x00000003" nodeset="0x00000001" complete_cpuset="0x00000003" complete_nodeset="0x00000001" gp_index="4" />
    <object type="Core" os_index="0" cpuset="0x00000001" nodeset="0x00000001" complete_cpuset="0x00000001" complete_nodeset="0x00000001" gp_index="5">
     <object type="PU" os_index="0" cpuset="0x00000001" nodeset="0x00000001" complete_cpuset="0x00000001" complete_nodeset="0x00000001" gp_index="6" />
    </object>
    <object type="Core" os_index="1" cpuset="0x00000002" nodeset="0x00000001" complete_cpuset="0x00000002" complete_nodeset="0x00000001" gp_index="7">
     <object type="PU" os_index="1" cpuset="0x00000002" nodeset="0x00000001" complete_cpuset="0x00000002" complete_nodeset="0x00000001" gp_index="8" />
    </object>
    <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[10-13]" gp_index="9">
     <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[11-13]" pci_busid="0000:10:00.0" pci_type="0604 [1000:0001] [0000:0000] 00" gp_index="10">
      <object type="PCIDev" pci_busid="0000:12:00.0" pci_type="0302 [10de:0001] [0000:0000] 00" pci_link_speed="31.5" gp_index="11">
       <object type="OSDev" name="nvml0" osdev_type="1" gp_index="12">
        <info name="GPUModel" value="Example GPU" />
       </object>
      </object>
      <object type="PCIDev" pci_busid="0000:13:00.0" pci_type="0207 [15b3:0001] [0000:0000] 00" pci_link_speed="31.5" gp_index="13">
       <object type="OSDev" name="mlx5_0" osdev_type="3" gp_index="14">
        <info name="Port1State" value="4" />
       </object>
      </object>
     </object>
    </object>
    <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[14-17]" gp_index="15">
     <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[15-17]" pci_busid="0000:14:00.0" pci_type="0604 [1000:0001] [0000:0000] 00" gp_index="16">
      <object type="PCIDev" pci_busid="0000:16:00.0" pci_type="0302 [10de:0001] [0000:0000] 00" pci_link_speed="31.5" gp_index="17">
       <object type="OSDev" name="nvml1" osdev_type="1" gp_index="18">
        <info name="GPUModel" value="Example GPU" />
       </object>
      </object>
      <object type="PCIDev" pci_busid="0000:17:00.0" pci_type="0207 [15b3:0001] [0000:0000] 00" pci_link_speed="31.5" gp_index="19">
       <object type="OSDev" name="mlx5_1" osdev_type="3" gp_index="20">
        <info name="Port1State" value="4" />
       </object>
      </object>
     </object>
    </object>
   </object>
  </object>
 </object>
</topology>
