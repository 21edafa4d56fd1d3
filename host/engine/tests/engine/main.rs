mod transfer;
mod tree;
