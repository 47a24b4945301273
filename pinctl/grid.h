/* The cores of a node as rows of boxes, with a key to the marks that appear in them. A live
 * screen also gets their load, and if it is too small for boxes, two letters a core. */
#ifndef PINCTL_GRID_H
#define PINCTL_GRID_H

#include "pinctl/node.h"
#include "pinctl/screen.h"

void grid_draw(struct screen *screen, const struct node *node);

#endif
