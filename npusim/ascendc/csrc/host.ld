/* For the host's build: its static initialisers wait for the program's own thread, and its finalisers for its end. */
SECTIONS {
    npusim_functions : {
        npusim_initialisers = .;
        KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*)))
        KEEP(*(.init_array))
        npusim_finalisers = .;
        KEEP(*(SORT_BY_INIT_PRIORITY(.fini_array.*)))
        KEEP(*(.fini_array))
        npusim_finalisers_end = .;
    }
} INSERT BEFORE .data;

SECTIONS {
    npusim_end (NOLOAD) : {
        npusim_image_end = .;
        . += 8;
    }
} INSERT AFTER .bss;
