/* The stub is one page of position-independent code, with no data. */
OUTPUT_FORMAT(binary)
SECTIONS {
  .text 0 : { KEEP(*(.text.entry)) KEEP(*(.text.crossing)) *(.text*) *(.rodata*) }
  .data : { *(.data*) *(.bss*) *(.got*) }
  /DISCARD/ : { *(*) }
  ASSERT(SIZEOF(.text) <= 4096, "the stub must fit in a page")
  ASSERT(prologue == 32, "see STUB_PROLOGUE")
  ASSERT(SIZEOF(.data) == 0, "the stub cannot have data")
}
