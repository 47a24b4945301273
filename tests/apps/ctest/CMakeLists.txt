cmake_minimum_required(VERSION 3.10)
project(sum C)
find_package(MPI REQUIRED)
add_executable(sum sum.c)
target_link_libraries(sum MPI::MPI_C)
enable_testing()

# Open MPI's own launchers trip over each other's session folder, so each test has a TMPDIR.
function(add_mpi_test name ranks limit)
  add_test(NAME ${name} COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks}
           ${MPIEXEC_PREFLAGS} $<TARGET_FILE:sum> ${MPIEXEC_POSTFLAGS} ${limit} ${name}.sum)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${name})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT TMPDIR=${PROJECT_BINARY_DIR}/${name})
endfunction()

add_mpi_test(serial 1 1000)
add_mpi_test(short 2 10)
add_mpi_test(medium 2 1000)
add_mpi_test(long 2 1000000)
add_mpi_test(negative 2 -1)
set_tests_properties(negative PROPERTIES WILL_FAIL ON)
