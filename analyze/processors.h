#ifndef RT_PROCESSORS_H
#define RT_PROCESSORS_H

/* How many this process may run on; 1 where the system can't say. */
unsigned rt_processor_count(void);

#endif
