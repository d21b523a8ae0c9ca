/* For the builds of the cores: the host's static initialisers must not run, and Python needs to know where things lie. */
SECTIONS {
    /DISCARD/ : { *(.init_array .init_array.* .fini_array .fini_array.*) }
    npusim_kernels : {
        npusim_kernels_start = .;
        KEEP(*(npusim_kernels))
        npusim_kernels_end = .;
    }
} INSERT BEFORE .data;

SECTIONS {
    npusim_end (NOLOAD) : {
        npusim_image_end = .;
        . += 8;
    }
} INSERT AFTER .bss;
