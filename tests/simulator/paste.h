/* Joins and quotes names after expanding them, for code that serves several prefixes. */
#ifndef SIMULATOR_PASTE_H
#define SIMULATOR_PASTE_H

#define PASTE(prefix, name) PASTE_EXPANDED(prefix, name)
#define PASTE_EXPANDED(prefix, name) prefix##name
#define QUOTE(name) QUOTE_EXPANDED(name)
#define QUOTE_EXPANDED(name) #name

#endif
