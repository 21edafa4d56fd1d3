mod paths;
mod schemas;
mod vectors;
mod yson;
