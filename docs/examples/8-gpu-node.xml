<?xml version='1.0' encoding='utf-8'?>
<topology version="2.0">
 <object type="Machine" os_index="0" cpuset="0xffffffff,0xffffffff" nodeset="0x0000000f" complete_cpuset="0xffffffff,0xffffffff" complete_nodeset="0x0000000f" gp_index="1">
  <object type="Package" os_index="0" cpuset="0x0000ffff,0x0000ffff" nodeset="0x00000003" complete_cpuset="0x0000ffff,0x0000ffff" complete_nodeset="0x00000003" gp_index="2">
   <object type="L3Cache" cache_size="33554432" depth="3" cache_type="0" cpuset="0x000000ff,0x000000ff" nodeset="0x00000001" complete_cpuset="0x000000ff,0x000000ff" complete_nodeset="0x00000001" gp_index="3">
    <object type="NUMANode" os_index="0" local_memory="274877906944" cpuset="0x000000ff,0x000000ff" nodeset="0x00000001" complete_cpuset="0x000000ff,0x000000ff" complete_nodeset="0x00000001" gp_index="4" />
    <object type="Core" os_index="0" cpuset="0x00000001,0x00000001" nodeset="0x00000001" complete_cpuset="0x00000001,0x00000001" complete_nodeset="0x00000001" gp_index="5">
     <object type="PU" os_index="0" cpuset="0x00000001" nodeset="0x00000001" complete_cpuset="0x00000001" complete_nodeset="0x00000001" gp_index="6" />
     <object type="PU" os_index="32" cpuset="0x00000001,0x00000000" nodeset="0x00000001" complete_cpuset="0x00000001,0x00000000" complete_nodeset="0x00000001" gp_index="7" />
    </object>
    <object type="Core" os_index="1" cpuset="0x00000002,0x00000002" nodeset="0x00000001" complete_cpuset="0x00000002,0x00000002" complete_nodeset="0x00000001" gp_index="8">
     <object type="PU" os_index="1" cpuset="0x00000002" nodeset="0x00000001" complete_cpuset="0x00000002" complete_nodeset="0x00000001" gp_index="9" />
     <object type="PU" os_index="33" cpuset="0x00000002,0x00000000" nodeset="0x00000001" complete_cpuset="0x00000002,0x00000000" complete_nodeset="0x00000001" gp_index="10" />
    </object>
    <object type="Core" os_index="2" cpuset="0x00000004,0x00000004" nodeset="0x00000001" complete_cpuset="0x00000004,0x00000004" complete_nodeset="0x00000001" gp_index="11">
     <object type="PU" os_index="2" cpuset="0x00000004" nodeset="0x00000001" complete_cpuset="0x00000004" complete_nodeset="0x00000001" gp_index="12" />
     <object type="PU" os_index="34" cpuset="0x00000004,0x00000000" nodeset="0x00000001" complete_cpuset="0x00000004,0x00000000" complete_nodeset="0x00000001" gp_index="13" />
    </object>
    <object type="Core" os_index="3" cpuset="0x00000008,0x00000008" nodeset="0x00000001" complete_cpuset="0x00000008,0x00000008" complete_nodeset="0x00000001" gp_index="14">
     <object type="PU" os_index="3" cpuset="0x00000008" nodeset="0x00000001" complete_cpuset="0x00000008" complete_nodeset="0x00000001" gp_index="15" />
     <object type="PU" os_index="35" cpuset="0x00000008,0x00000000" nodeset="0x00000001" complete_cpuset="0x00000008,0x00000000" complete_nodeset="0x00000001" gp_index="16" />
    </object>
    <object type="Core" os_index="4" cpuset="0x00000010,0x00000010" nodeset="0x00000001" complete_cpuset="0x00000010,0x00000010" complete_nodeset="0x00000001" gp_index="17">
     <object type="PU" os_index="4" cpuset="0x00000010" nodeset="0x00000001" complete_cpuset="0x00000010" complete_nodeset="0x00000001" gp_index="18" />
     <object type="PU" os_index="36" cpuset="0x00000010,0x00000000" nodeset="0x00000001" complete_cpuset="0x00000010,0x00000000" complete_nodeset="0x00000001" gp_index="19" />
    </object>
    <object type="Core" os_index="5" cpuset="0x00000020,0x00000020" nodeset="0x00000001" complete_cpuset="0x00000020,0x00000020" complete_nodeset="0x00000001" gp_index="20">
     <object type="PU" os_index="5" cpuset="0x00000020" nodeset="0x00000001" complete_cpuset="0x00000020" complete_nodeset="0x00000001" gp_index="21" />
     <object type="PU" os_index="37" cpuset="0x00000020,0x00000000" nodeset="0x00000001" complete_cpuset="0x00000020,0x00000000" complete_nodeset="0x00000001" gp_index="22" />
    </object>
    <object type="Core" os_index="6" cpuset="0x00000040,0x00000040" nodeset="0x00000001" complete_cpuset="0x00000040,0x00000040" complete_nodeset="0x00000001" gp_index="23">
     <object type="PU" os_index="6" cpuset="0x00000040" nodeset="0x00000001" complete_cpuset="0x00000040" complete_nodeset="0x00000001" gp_index="24" />
     <object type="PU" os_index="38" cpuset="0x00000040,0x00000000" nodeset="0x00000001" complete_cpuset="0x00000040,0x00000000" complete_nodeset="0x00000001" gp_index="25" />
    </object>
    <object type="Core" os_index="7" cpuset="0x00000080,0x00000080" nodeset="0x00000001" complete_cpuset="0x00000080,0x00000080" complete_nodeset="0x00000001" gp_index="26">
     <object type="PU" os_index="7" cpuset="0x00000080" nodeset="0x00000001" complete_cpuset="0x00000080" complete_nodeset="0x00000001" gp_index="27" />
     <object type="PU" os_index="39" cpuset="0x00000080,0x00000000" nodeset="0x00000001" complete_cpuset="0x00000080,0x00000000" complete_nodeset="0x00000001" gp_index="28" />
    </object>
    <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[10-14]" gp_index="29">
     <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[11-14]" pci_busid="0000:10:00.0" pci_type="0604 [1000:0001] [0000:0000] 00" gp_index="30">
      <object type="PCIDev" pci_busid="0000:12:00.0" pci_type="0302 [10de:0001] [0000:0000] 00" pci_link_speed="31.5" gp_index="31">
       <object type="OSDev" name="nvml2" osdev_type="1" gp_index="32">
        <info name="GPUModel" value="Example GPU" />
       </object>
      </object>
      <object type="PCIDev" pci_busid="0000:13:00.0" pci_type="0302 [10de:0001] [0000:0000] 00" pci_link_speed="31.5" gp_index="33">
       <object type="OSDev" name="nvml3" osdev_type="1" gp_index="34">
        <info name="GPUModel" value="Example GPU" />
       </object>
      </object>
      <object type="PCIDev" pci_busid="0000:14:00.0" pci_type="0207 [15b3:0001] [0000:0000] 00" pci_link_speed="31.5" gp_index="35">
       <object type="OSDev" name="mlx5_1" osdev_type="3" gp_index="36">
        <info name="Port1State" value="4" />
       </object>
      </object>
     </object>
    </object>
   </object>
   <object type="L3Cache" cache_size="33554432" depth="3" cache_type="0" cpuset="0x0000ff00,0x0000ff00" nodeset="0x00000002" complete_cpuset="0x0000ff00,0x0000ff00" complete_nodeset="0x00000002" gp_index="37">
    <object type="NUMANode" os_index="1" local_memory="274877906944" cpuset="0x0000ff00,0x0000ff00" nodeset="0x00000002" complete_cpuset="0x0000ff00,0x0000ff00" complete_nodeset="0x00000002" gp_index="38" />
    <object type="Core" os_index="8" cpuset="0x00000100,0x00000100" nodeset="0x00000002" complete_cpuset="0x00000100,0x00000100" complete_nodeset="0x00000002" gp_index="39">
     <object type="PU" os_index="8" cpuset="0x00000100" nodeset="0x00000002" complete_cpuset="0x00000100" complete_nodeset="0x00000002" gp_index="40" />
     <object type="PU" os_index="40" cpuset="0x00000100,0x00000000" nodeset="0x00000002" complete_cpuset="0x00000100,0x00000000" complete_nodeset="0x00000002" gp_index="41" />
    </object>
    <object type="Core" os_index="9" cpuset="0x00000200,0x00000200" nodeset="0x00000002" complete_cpuset="0x00000200,0x00000200" complete_nodeset="0x00000002" gp_index="42">
     <object type="PU" os_index="9" cpuset="0x00000200" nodeset="0x00000002" complete_cpuset="0x00000200" complete_nodeset="0x00000002" gp_index="43" />
     <object type="PU" os_index="41" cpuset="0x00000200,0x00000000" nodeset="0x00000002" complete_cpuset="0x00000200,0x00000000" complete_nodeset="0x00000002" gp_index="44" />
    </object>
    <object type="Core" os_index="10" cpuset="0x00000400,0x00000400" nodeset="0x00000002" complete_cpuset="0x00000400,0x00000400" complete_nodeset="0x00000002" gp_index="45">
     <object type="PU" os_index="10" cpuset="0x00000400" nodeset="0x00000002" complete_cpuset="0x00000400" complete_nodeset="0x00000002" gp_index="46" />
     <object type="PU" os_index="42" cpuset="0x00000400,0x00000000" nodeset="0x00000002" complete_cpuset="0x00000400,0x00000000" complete_nodeset="0x00000002" gp_index="47" />
    </object>
    <object type="Core" os_index="11" cpuset="0x00000800,0x00000800" nodeset="0x00000002" complete_cpuset="0x00000800,0x00000800" complete_nodeset="0x00000002" gp_index="48">
     <object type="PU" os_index="11" cpuset="0x00000800" nodeset="0x00000002" complete_cpuset="0x00000800" complete_nodeset="0x00000002" gp_index="49" />
     <object type="PU" os_index="43" cpuset="0x00000800,0x00000000" nodeset="0x00000002" complete_cpuset="0x00000800,0x00000000" complete_nodeset="0x00000002" gp_index="50" />
    </object>
    <object type="Core" os_index="12" cpuset="0x00001000,0x00001000" nodeset="0x00000002" complete_cpuset="0x00001000,0x00001000" complete_nodeset="0x00000002" gp_index="51">
     <object type="PU" os_index="12" cpuset="0x00001000" nodeset="0x00000002" complete_cpuset="0x00001000" complete_nodeset="0x00000002" gp_index="52" />
     <object type="PU" os_index="44" cpuset="0x00001000,0x00000000" nodeset="0x00000002" complete_cpuset="0x00001000,0x00000000" complete_nodeset="0x00000002" gp_index="53" />
    </object>
    <object type="Core" os_index="13" cpuset="0x00002000,0x00002000" nodeset="0x00000002" complete_cpuset="0x00002000,0x00002000" complete_nodeset="0x00000002" gp_index="54">
     <object type="PU" os_index="13" cpuset="0x00002000" nodeset="0x00000002" complete_cpuset="0x00002000" complete_nodeset="0x00000002" gp_index="55" />
     <object type="PU" os_index="45" cpuset="0x00002000,0x00000000" nodeset="0x00000002" complete_cpuset="0x00002000,0x00000000" complete_nodeset="0x00000002" gp_index="56" />
    </object>
    <object type="Core" os_index="14" cpuset="0x00004000,0x00004000" nodeset="0x00000002" complete_cpuset="0x00004000,0x00004000" complete_nodeset="0x00000002" gp_index="57">
     <object type="PU" os_index="14" cpuset="0x00004000" nodeset="0x00000002" complete_cpuset="0x00004000" complete_nodeset="0x00000002" gp_index="58" />
     <object type="PU" os_index="46" cpuset="0x00004000,0x00000000" nodeset="0x00000002" complete_cpuset="0x00004000,0x00000000" complete_nodeset="0x00000002" gp_index="59" />
    </object>
    <object type="Core" os_index="15" cpuset="0x00008000,0x00008000" nodeset="0x00000002" complete_cpuset="0x00008000,0x00008000" complete_nodeset="0x00000002" gp_index="60">
     <object type="PU" os_index="15" cpuset="0x00008000" nodeset="0x00000002" complete_cpuset="0x00008000" complete_nodeset="0x00000002" gp_index="61" />
     <object type="PU" os_index="47" cpuset="0x00008000,0x00000000" nodeset="0x00000002" complete_cpuset="0x00008000,0x00000000" complete_nodeset="0x00000002" gp_index="62" />
    </object>
    <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[15-19]" gp_index="63">
     <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[16-19]" pci_busid="0000:15:00.0" pci_type="0604 [1000:0001] [0000:0000] 00" gp_index="64">
      <object type="PCIDev" pci_busid="0000:17:00.0" pci_type="0302 [10de:0001] [0000:0000] 00" pci_link_speed="31.5" gp_index="65">
       <object type="OSDev" name="nvml0" osdev_type="1" gp_index="66">
        <info name="GPUModel" value="Example GPU" />
       </object>
      </object>
      <object type="PCIDev" pci_busid="0000:18:00.0" pci_type="0302 [10de:0001] [0000:0000] 00" pci_link_speed="31.5" gp_index="67">
       <object type="OSDev" name="nvml1" osdev_type="1" gp_index="68">
        <info name="GPUModel" value="Example GPU" />
       </object>
      </object>
      <object type="PCIDev" pci_busid="0000:19:00.0" pci_type="0207 [15b3:0001] [0000:0000] 00" pci_link_speed="31.5" gp_index="69">
       <object type="OSDev" name="mlx5_0" osdev_type="3" gp_index="70">
        <info name="Port1State" value="4" />
       </object>
      </object>
     </object>
    </object>
   </object>
  </object>
  <object type="Package" os_index="1" cpuset="0xffff0000,0xffff0000" nodeset="0x0000000c" complete_cpuset="0xffff0000,0xffff0000" complete_nodeset="0x0000000c" gp_index="71">
   <object type="L3Cache" cache_size="33554432" depth="3" cache_type="0" cpuset="0x00ff0000,0x00ff0000" nodeset="0x00000004" complete_cpuset="0x00ff0000,0x00ff0000" complete_nodeset="0x00000004" gp_index="72">
    <object type="NUMANode" os_index="2" local_memory="274877906944" cpuset="0x00ff0000,0x00ff0000" nodeset="0x00000004" complete_cpuset="0x00ff0000,0x00ff0000" complete_nodeset="0x00000004" gp_index="73" />
    <object type="Core" os_index="16" cpuset="0x00010000,0x00010000" nodeset="0x00000004" complete_cpuset="0x00010000,0x00010000" complete_nodeset="0x00000004" gp_index="74">
     <object type="PU" os_index="16" cpuset="0x00010000" nodeset="0x00000004" complete_cpuset="0x00010000" complete_nodeset="0x00000004" gp_index="75" />
     <object type="PU" os_index="48" cpuset="0x00010000,0x00000000" nodeset="0x00000004" complete_cpuset="0x00010000,0x00000000" complete_nodeset="0x00000004" gp_index="76" />
    </object>
    <object type="Core" os_index="17" cpuset="0x00020000,0x00020000" nodeset="0x00000004" complete_cpuset="0x00020000,0x00020000" complete_nodeset="0x00000004" gp_index="77">
     <object type="PU" os_index="17" cpuset="0x00020000" nodeset="0x00000004" complete_cpuset="0x00020000" complete_nodeset="0x00000004" gp_index="78" />
     <object type="PU" os_index="49" cpuset="0x00020000,0x00000000" nodeset="0x00000004" complete_cpuset="0x00020000,0x00000000" complete_nodeset="0x00000004" gp_index="79" />
    </object>
    <object type="Core" os_index="18" cpuset="0x00040000,0x00040000" nodeset="0x00000004" complete_cpuset="0x00040000,0x00040000" complete_nodeset="0x00000004" gp_index="80">
     <object type="PU" os_index="18" cpuset="0x00040000" nodeset="0x00000004" complete_cpuset="0x00040000" complete_nodeset="0x00000004" gp_index="81" />
     <object type="PU" os_index="50" cpuset="0x00040000,0x00000000" nodeset="0x00000004" complete_cpuset="0x00040000,0x00000000" complete_nodeset="0x00000004" gp_index="82" />
    </object>
    <object type="Core" os_index="19" cpuset="0x00080000,0x00080000" nodeset="0x00000004" complete_cpuset="0x00080000,0x00080000" complete_nodeset="0x00000004" gp_index="83">
     <object type="PU" os_index="19" cpuset="0x00080000" nodeset="0x00000004" complete_cpuset="0x00080000" complete_nodeset="0x00000004" gp_index="84" />
     <object type="PU" os_index="51" cpuset="0x00080000,0x00000000" nodeset="0x00000004" complete_cpuset="0x00080000,0x00000000" complete_nodeset="0x00000004" gp_index="85" />
    </object>
    <object type="Core" os_index="20" cpuset="0x00100000,0x00100000" nodeset="0x00000004" complete_cpuset="0x00100000,0x00100000" complete_nodeset="0x00000004" gp_index="86">
     <object type="PU" os_index="20" cpuset="0x00100000" nodeset="0x00000004" complete_cpuset="0x00100000" complete_nodeset="0x00000004" gp_index="87" />
     <object type="PU" os_index="52" cpuset="0x00100000,0x00000000" nodeset="0x00000004" complete_cpuset="0x00100000,0x00000000" complete_nodeset="0x00000004" gp_index="88" />
    </object>
    <object type="Core" os_index="21" cpuset="0x00200000,0x00200000" nodeset="0x00000004" complete_cpuset="0x00200000,0x00200000" complete_nodeset="0x00000004" gp_index="89">
     <object type="PU" os_index="21" cpuset="0x00200000" nodeset="0x00000004" complete_cpuset="0x00200000" complete_nodeset="0x00000004" gp_index="90" />
     <object type="PU" os_index="53" cpuset="0x00200000,0x00000000" nodeset="0x00000004" complete_cpuset="0x00200000,0x00000000" complete_nodeset="0x00000004" gp_index="91" />
    </object>
    <object type="Core" os_index="22" cpuset="0x00400000,0x00400000" nodeset="0x00000004" complete_cpuset="0x00400000,0x00400000" complete_nodeset="0x00000004" gp_index="92">
     <object type="PU" os_index="22" cpuset="0x00400000" nodeset="0x00000004" complete_cpuset="0x00400000" complete_nodeset="0x00000004" gp_index="93" />
     <object type="PU" os_index="54" cpuset="0x00400000,0x00000000" nodeset="0x00000004" complete_cpuset="0x00400000,0x00000000" complete_nodeset="0x00000004" gp_index="94" />
    </object>
    <object type="Core" os_index="23" cpuset="0x00800000,0x00800000" nodeset="0x00000004" complete_cpuset="0x00800000,0x00800000" complete_nodeset="0x00000004" gp_index="95">
     <object type="PU" os_index="23" cpuset="0x00800000" nodeset="0x00000004" complete_cpuset="0x00800000" complete_nodeset="0x00000004" gp_index="96" />
     <object type="PU" os_index="55" cpuset="0x00800000,0x00000000" nodeset="0x00000004" complete_cpuset="0x00800000,0x00000000" complete_nodeset="0x00000004" gp_index="97" />
    </object>
    <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[1a-1e]" gp_index="98">
     <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[1b-1e]" pci_busid="0000:1a:00.0" pci_type="0604 [1000:0001] [0000:0000] 00" gp_index="99">
      <object type="PCIDev" pci_busid="0000:1c:00.0" pci_type="0302 [10de:0001] [0000:0000] 00" pci_link_speed="31.5" gp_index="100">
       <object type="OSDev" name="nvml6" osdev_type="1" gp_index="101">
        <info name="GPUModel" value="Example GPU" />
       </object>
      </object>
      <object type="PCIDev" pci_busid="0000:1d:00.0" pci_type="0302 [10de:0001] [0000:0000] 00" pci_link_speed="31.5" gp_index="102">
       <object type="OSDev" name="nvml7" osdev_type="1" gp_index="103">
        <info name="GPUModel" value="Example GPU" />
       </object>
      </object>
      <object type="PCIDev" pci_busid="0000:1e:00.0" pci_type="0207 [15b3:0001] [0000:0000] 00" pci_link_speed="31.5" gp_index="104">
       <object type="OSDev" name="mlx5_3" osdev_type="3" gp_index="105">
        <info name="Port1State" value="4" />
       </object>
      </object>
     </object>
    </object>
   </object>
   <object type="L3Cache" cache_size="33554432" depth="3" cache_type="0" cpuset="0xff000000,0xff000000" nodeset="0x00000008" complete_cpuset="0xff000000,0xff000000" complete_nodeset="0x00000008" gp_index="106">
    <object type="NUMANode" os_index="3" local_memory="274877906944" cpuset="0xff000000,0xff000000" nodeset="0x00000008" complete_cpuset="0xff000000,0xff000000" complete_nodeset="0x00000008" gp_index="107" />
    <object type="Core" os_index="24" cpuset="0x01000000,0x01000000" nodeset="0x00000008" complete_cpuset="0x01000000,0x01000000" complete_nodeset="0x00000008" gp_index="108">
     <object type="PU" os_index="24" cpuset="0x01000000" nodeset="0x00000008" complete_cpuset="0x01000000" complete_nodeset="0x00000008" gp_index="109" />
     <object type="PU" os_index="56" cpuset="0x01000000,0x00000000" nodeset="0x00000008" complete_cpuset="0x01000000,0x00000000" complete_nodeset="0x00000008" gp_index="110" />
    </object>
    <object type="Core" os_index="25" cpuset="0x02000000,0x02000000" nodeset="0x00000008" complete_cpuset="0x02000000,0x02000000" complete_nodeset="0x00000008" gp_index="111">
     <object type="PU" os_index="25" cpuset="0x02000000" nodeset="0x00000008" complete_cpuset="0x02000000" complete_nodeset="0x00000008" gp_index="112" />
     <object type="PU" os_index="57" cpuset="0x02000000,0x00000000" nodeset="0x00000008" complete_cpuset="0x02000000,0x00000000" complete_nodeset="0x00000008" gp_index="113" />
    </object>
    <object type="Core" os_index="26" cpuset="0x04000000,0x04000000" nodeset="0x00000008" complete_cpuset="0x04000000,0x04000000" complete_nodeset="0x00000008" gp_index="114">
     <object type="PU" os_index="26" cpuset="0x04000000" nodeset="0x00000008" complete_cpuset="0x04000000" complete_nodeset="0x00000008" gp_index="115" />
     <object type="PU" os_index="58" cpuset="0x04000000,0x00000000" nodeset="0x00000008" complete_cpuset="0x04000000,0x00000000" complete_nodeset="0x00000008" gp_index="116" />
    </object>
    <object type="Core" os_index="27" cpuset="0x08000000,0x08000000" nodeset="0x00000008" complete_cpuset="0x08000000,0x08000000" complete_nodeset="0x00000008" gp_index="117">
     <object type="PU" os_index="27" cpuset="0x08000000" nodeset="0x00000008" complete_cpuset="0x08000000" complete_nodeset="0x00000008" gp_index="118" />
     <object type="PU" os_index="59" cpuset="0x08000000,0x00000000" nodeset="0x00000008" complete_cpuset="0x08000000,0x00000000" complete_nodeset="0x00000008" gp_index="119" />
    </object>
    <object type="Core" os_index="28" cpuset="0x10000000,0x10000000" nodeset="0x00000008" complete_cpuset="0x10000000,0x10000000" complete_nodeset="0x00000008" gp_index="120">
     <object type="PU" os_index="28" cpuset="0x10000000" nodeset="0x00000008" complete_cpuset="0x10000000" complete_nodeset="0x00000008" gp_index="121" />
     <object type="PU" os_index="60" cpuset="0x10000000,0x00000000" nodeset="0x00000008" complete_cpuset="0x10000000,0x00000000" complete_nodeset="0x00000008" gp_index="122" />
    </object>
    <object type="Core" os_index="29" cpuset="0x20000000,0x20000000" nodeset="0x00000008" complete_cpuset="0x20000000,0x20000000" complete_nodeset="0x00000008" gp_index="123">
     <object type="PU" os_index="29" cpuset="0x20000000" nodeset="0x00000008" complete_cpuset="0x20000000" complete_nodeset="0x00000008" gp_index="124" />
     <object type="PU" os_index="61" cpuset="0x20000000,0x00000000" nodeset="0x00000008" complete_cpuset="0x20000000,0x00000000" complete_nodeset="0x00000008" gp_index="125" />
    </object>
    <object type="Core" os_index="30" cpuset="0x40000000,0x40000000" nodeset="0x00000008" complete_cpuset="0x40000000,0x40000000" complete_nodeset="0x00000008" gp_index="126">
     <object type="PU" os_index="30" cpuset="0x40000000" nodeset="0x00000008" complete_cpuset="0x40000000" complete_nodeset="0x00000008" gp_index="127" />
     <object type="PU" os_index="62" cpuset="0x40000000,0x00000000" nodeset="0x00000008" complete_cpuset="0x40000000,0x00000000" complete_nodeset="0x00000008" gp_index="128" />
    </object>
    <object type="Core" os_index="31" cpuset="0x80000000,0x80000000" nodeset="0x00000008" complete_cpuset="0x80000000,0x80000000" complete_nodeset="0x00000008" gp_index="129">
     <object type="PU" os_index="31" cpuset="0x80000000" nodeset="0x00000008" complete_cpuset="0x80000000" complete_nodeset="0x00000008" gp_index="130" />
     <object type="PU" os_index="63" cpuset="0x80000000,0x00000000" nodeset="0x00000008" complete_cpuset="0x80000000,0x00000000" complete_nodeset="0x00000008" gp_index="131" />
    </object>
    <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[1f-23]" gp_index="132">
     <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[20-23]" pci_busid="0000:1f:00.0" pci_type="0604 [1000:0001] [0000:0000] 00" gp_index="133">
      <object type="PCIDev" pci_busid="0000:21:00.0" pci_type="0302 [10de:0001] [0000:0000] 00" pci_link_speed="31.5" gp_index="134">
       <object type="OSDev" name="nvml4" osdev_type="1" gp_index="135">
        <info name="GPUModel" value="Example GPU" />
       </object>
      </object>
      <object type="PCIDev" pci_busid="0000:22:00.0" pci_type="0302 [10de:0001] [0000:0000] 00" pci_link_speed="31.5" gp_index="136">
       <object type="OSDev" name="nvml5" osdev_type="1" gp_index="137">
        <info name="GPUModel" value="Example GPU" />
       </object>
      </object>
      <object type="PCIDev" pci_busid="0000:23:00.0" pci_type="0207 [15b3:0001] [0000:0000] 00" pci_link_speed="31.5" gp_index="138">
       <object type="OSDev" name="mlx5_2" osdev_type="3" gp_index="139">
        <info name="Port1State" value="4" />
       </object>
      </object>
     </object>
    </object>
   </object>
  </object>
 </object>
</topology>
