/* The shim is code, and variables that start as zeros. Nothing relocates it. */
ENTRY(shim_entry)
PHDRS {
  code PT_LOAD FLAGS(5) FILEHDR PHDRS;
  variables PT_LOAD FLAGS(6);
}
SECTIONS {
  HIDDEN(shim_boot = . - 4096);
  . = SIZEOF_HEADERS;
  .text : { *(.text*) *(.rodata*) } :code
  .unwanted : { *(.data*) *(.init_array*) }
  .rela.dyn : { *(.rela*) }
  .bss ALIGN(4096) : { *(.bss) *(.bss.*) } :variables
  /DISCARD/ : { *(*) }
  ASSERT(SIZEOF(.unwanted) == 0, "the shim's variables must start as zeros")
  ASSERT(SIZEOF(.rela.dyn) == 0, "the shim cannot have relocations")
}
