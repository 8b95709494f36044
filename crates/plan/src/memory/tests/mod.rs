mod graphs;
mod rolled;
mod traces;
