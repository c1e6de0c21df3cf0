/* One read-only, executable segment that is the whole file, as C libraries expect of a vDSO. */
PHDRS {
  image PT_LOAD FLAGS(5) FILEHDR PHDRS;
  dynamic PT_DYNAMIC FLAGS(4);
  unwind PT_GNU_EH_FRAME;
}
SECTIONS {
  HIDDEN(page_before_vdso = . - 4096);
  . = SIZEOF_HEADERS;
  .hash : { *(.hash) } :image
  .gnu.hash : { *(.gnu.hash) }
  .dynsym : { *(.dynsym) }
  .dynstr : { *(.dynstr) }
  .gnu.version : { *(.gnu.version) }
  .gnu.version_d : { *(.gnu.version_d) }
  .dynamic : { *(.dynamic) } :image :dynamic
  .eh_frame_hdr : { *(.eh_frame_hdr) } :image :unwind
  .eh_frame : { *(.eh_frame) } :image
  .text : { *(.rodata*) *(.text*) }
  /DISCARD/ : { *(.note*) *(.comment) }
}
VERSION {
  LINUX_2.6 { global: __vdso_*; local: *; };
}
