/* How a launched Ruby comes to load the agent, and how an agent gets the recorder's attention: an abstract
 * socket, named in the environment. A ring says nothing but "look at the process tree now". */
#ifndef RT_TRACE_DOORBELL_H
#define RT_TRACE_DOORBELL_H

#include "agent/channel.h"
#include "settings.h"

#define RT_AGENT_FILE "rtrace_agent.so"

/* The folder of the agent and the Ruby library, found from the recorder's own place. */
int rt_agent_folder(struct rt_buffer *folder, struct rt_error *error);

/* This recorder's, chosen at random. */
const char *rt_doorbell_name(void);
/* Returns the socket, or a negative errno. */
int rt_doorbell_open(struct rt_error *error);
/* Whether a recorder is alive that has a doorbell of this name, which may lack its NUL. */
bool rt_doorbell_is_taken(const char name[RT_DOORBELL_SIZE]);
/* Whether it has rung since the last call. Counts the agents that have said that they wait no more. */
bool rt_doorbell_has_rung(int doorbell, uint64_t *gave_up);
/* How often it has been found to ring, for a source that doesn't hold it. */
uint64_t rt_doorbell_ring_count(void);

/* Sets an environment variable to the two, joined by the separator if both are there. */
bool rt_set_joined(const char *variable, const char *first, char separator, const char *second);
int rt_doorbell_set_environment(const struct rt_settings *settings, struct rt_error *error);

#endif
