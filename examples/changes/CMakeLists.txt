cmake_minimum_required(VERSION 3.25)
project(changes LANGUAGES CXX)

find_package(walsift 0.1 REQUIRED)

add_executable(changes changes.cpp)
target_link_libraries(changes PRIVATE walsift::walsift)
