mod budget;
mod operations;
mod reparsing;
mod tasks;
