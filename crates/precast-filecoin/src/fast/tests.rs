mod circuits;
mod gadgets;
