/* For the host's build: its static initialisers wait for the program's own thread, and its destructors for its end. */
SECTIONS {
    npusim_initialisers : {
        npusim_initialisers_start = .;
        KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*)))
        KEEP(*(.init_array))
        npusim_initialisers_end = .;
        npusim_handle = .;
        KEEP(*crtbegin*.o(.data.rel.local .data.rel .data)) /* __dso_handle, by which atexit knows the library */
    }
} INSERT BEFORE .data;
