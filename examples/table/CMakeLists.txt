cmake_minimum_required(VERSION 3.25)
project(table LANGUAGES CXX)

find_package(walsift 0.2 REQUIRED)

add_executable(table table.cpp)
target_link_libraries(table PRIVATE walsift::walsift)
