// Stands in for the part of MXNet's C++ package that op.h uses, and prints what it is told.
#pragma once
#include <iostream>
#include <string>
#include <vector>

namespace mxnet {
namespace cpp {

typedef unsigned index_t;

struct Shape {
  Shape() {}
  explicit Shape(const std::vector<index_t> &sizes) : sizes(sizes) {}
  std::vector<index_t> sizes;
};

inline std::ostream &operator<<(std::ostream &out, const Shape &shape) {
  out << "(";
  for (index_t size : shape.sizes) out << size << ",";
  return out << ")";
}

struct Symbol {};

struct Operator {
  explicit Operator(const std::string &name) { std::cout << name; }
  template <typename T>
  Operator &SetParam(const std::string &name, const T &value) {
    std::cout << " " << name << "=" << value;
    return *this;
  }
  Operator &SetInput(const std::string &name, Symbol) { return SetParam(name, "input"); }
  Operator &operator()(const std::vector<Symbol> &all) { return SetParam("inputs", all.size()); }
  Symbol CreateSymbol(const std::string &name = "") {
    std::cout << " as '" << name << "'\n";
    return Symbol();
  }
};

}  // namespace cpp
}  // namespace mxnet
