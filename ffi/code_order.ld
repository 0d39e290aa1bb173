/* Gathers the library's code by when it runs. Patterns match mangled names, and the first match wins. */

/* A call from Python finds the processor's caches cold, and pays for each page that it meets. */
SECTIONS {
    .text.each_call : {
        *(.text.*16site_with_stacks* .text.*10enter_with* .text.*8KeyTable6search*)
        *(.text.*4gloo5works* .text.*4gloo7pending* .text.*4gloo7tensors*4call*)
        *(.text.*ProcessGroupGloo* .text.*4c10d4Work*)
        *(.text.*4gloo11collectives*)
    }
    /* The compiler merges functions that are alike, under any one of their names. */
    .text.merged : {
        *(.text.*7raw_vec* .text.*drop_in_place* .text.*4core3fmt*)
        *(.text.*3mpi*7wrapper*closure*)
    }
}
INSERT AFTER .text;

/* With one page the kernel maps many of its neighbours, but only within a segment. The data on either
 * side makes this code a segment of its own. It must not come before .eh_frame_hdr, which lld sorts
 * wrongly if code lies on both sides: exceptions could not pass us. */
SECTIONS {
    .text.seldom : ALIGN(CONSTANT(MAXPAGESIZE)) {
        *(.text.*9colltrace3mpi* .text.*colltrace..mpi* .text.MPI_* .text.mpi_*)
        *(.text.*9colltrace4gloo* .text.*colltrace..gloo*)
        *(.text.*12side_outputs* .text.*..side_outputs* .text.*6alerts5store* .text.*..alerts..store*)
        /* The standard library's printing of a panic's backtrace, which our own hook replaces. A
         * name that merely ends in one of these crates is their copy of a function that we share. */
        *(.text.*backtrace_rs* .text.*gimli[0-9]* .text.*addr2line[0-9]*)
        *(.text.*miniz_oxide[0-9]* .text.*rustc_demangle[0-9]*)
    }
    .landing_pads : { *(.gcc_except_table .gcc_except_table.*) }
}
INSERT AFTER .eh_frame;
