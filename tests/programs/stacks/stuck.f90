! Rank 1 waits for a message that never comes, and the others for it.
module solver
   use mpi_f08
   implicit none
contains
   subroutine exchange()
      call receive() ! EXCHANGE
   contains
      subroutine receive()
         integer :: value
         call MPI_Recv(value, 1, MPI_INTEGER, 0, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE) ! RECV
      end subroutine
   end subroutine
end module

subroutine meet()
   use mpi
   implicit none
   integer :: error
   call MPI_Barrier(MPI_COMM_WORLD, error) ! BARRIER
end subroutine

program deadlock
   use solver
   implicit none
   integer :: rank
   call MPI_Init()
   call MPI_Comm_rank(MPI_COMM_WORLD, rank)
   print '(a)', 'ready'
   flush (6)
   if (rank == 1) call exchange() ! MAIN
   call meet()
   call MPI_Finalize()
end program
