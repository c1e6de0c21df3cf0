/* Far below all that a program knows of. */
ENTRY(enter)
SECTIONS {
  . = 0x400000 + SIZEOF_HEADERS;
  .text : { *(.text*) *(.rodata*) }
  . = ALIGN(4096);
  .data : { *(.got*) *(.data*) *(.bss*) }
  /DISCARD/ : { *(.eh_frame*) *(.note*) *(.comment) }
}
